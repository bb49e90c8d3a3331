from support import edit_tests

SAME = {
    "member order and docstring": """
        class obj:
            <<a = 1; b = 2 ~ "A class."; b = 2; a = 1>>
    """,
    "annotation on a plain class": "class obj:\n    n<<~ : int>> = 1",
    "flags that were combined": """
        import enum
        class obj(enum.Flag):
            A, B = 1, 2
        <<~ obj.A | obj.B>>
    """,
    "frozen attrs": "import attrs\n@attrs.frozen\nclass Row:\n    n: int = 1\nobj = Row()\n<<~ hash(obj)>>",
    "pydantic after use": """
        import pydantic
        class Row(pydantic.BaseModel):
            n: int = pydantic.Field(1, gt=0)
            @pydantic.field_validator("n")
            @classmethod
            def check(cls, n): return n
        @pydantic.dataclasses.dataclass
        class Pair:
            row: Row
        @pydantic.validate_call
        def parse(row: Row): pass
        obj = [Row(), Pair, parse, pydantic.TypeAdapter(list[Row])]
        <<~ Row.model_json_schema(); Row().n = 2; parse({})>>
    """,
    "generic": """
        import typing
        T = typing.TypeVar("T")
        class obj(typing.Generic[T]): pass
        <<~ obj[int]>>
    """,
    "scope of a function beside a dataclass": """
        import dataclasses
        @dataclasses.dataclass
        class Row: n: int
        def <<make ~ build>>(): return lambda: Row(1)
        obj = <<make ~ build>>()
    """,
    "unread member": "class Config:\n    a, b = 1, <<1 ~ 2>>\nobj = lambda: Config.a",
}
DIFFER = {
    "name": "class <<A ~ B>>: pass\nobj = <<A ~ B>>()",
    "base": "class Base:\n    def run(self): return <<1 ~ 2>>\nclass obj(Base): pass",
    "metaclass": "class Meta(type):\n    def __call__(cls): return <<1 ~ 2>>\nclass obj(metaclass=Meta): pass",
    "generic base": "import typing\nclass obj(list[<<int ~ str>>]): pass",
    "slot value": "class Row: __slots__ = ('n',)\nobj = Row()\nobj.n = <<1 ~ 2>>",
    "slots that are read": "class obj:\n    __slots__ = ('<<a ~ b>>',)\n    def f(self): return self.__slots__",
    "subclass that is looked up": """
        class Base: pass
        class Plugin(Base): n = <<1 ~ 2>>
        obj = lambda: Base.__subclasses__()
    """,
    "field order": "import dataclasses\n@dataclasses.dataclass\nclass obj:\n    <<a: int; b: int ~ b: int; a: int>>",
    "field type": "import dataclasses\n@dataclasses.dataclass\nclass obj:\n    a: <<int ~ str>>",
    "field type in quotes": """
        import dataclasses
        @dataclasses.dataclass
        class obj:
            inner: list["Inner"]
        class Inner: n = <<1 ~ 2>>
    """,
    "typed dict": "import typing\nclass obj(typing.TypedDict):\n    a: <<int ~ str>>",
    "named tuple default": "import typing\nclass obj(typing.NamedTuple):\n    a: int = <<1 ~ 2>>",
    "attrs converter": "import attrs\n@attrs.define\nclass obj:\n    a: int = attrs.field(converter=<<int ~ str>>)",
    "enum order": "import enum\nclass obj(enum.Enum):\n    <<A = 1; B = 2 ~ B = 2; A = 1>>",
    "enum member": "import enum\nclass Side(enum.IntEnum):\n    A, B = 1, 2\nobj = Side.<<A ~ B>>",
    "enum's mixed-in text": """
        import enum
        class obj(str, enum.Enum):
            def __new__(cls, text):
                member = str.__new__(cls, text)
                member._value_ = 1
                return member
            A = "<<a ~ b>>"
    """,
    "pydantic docstring": 'import pydantic\nclass obj(pydantic.BaseModel): "<<a ~ b>>"',
    "pydantic constraint": "import pydantic\nclass obj(pydantic.BaseModel):\n    n: int = pydantic.Field(gt=<<1 ~ 2>>)",
    "pydantic forward reference": """
        import pydantic
        class obj(pydantic.BaseModel):
            inner: "Inner"
        class Inner(pydantic.BaseModel):
            n: int = <<1 ~ 2>>
    """,
    "validated annotation": "import pydantic\n@pydantic.validate_call\ndef obj(n: <<int ~ str>>): pass",
    "class made by a library": "import dataclasses\nobj = dataclasses.make_dataclass('Row', ['<<a ~ b>>'])",
}

test_same, test_differ, test_one_key_in_every_process = edit_tests(SAME, DIFFER)
