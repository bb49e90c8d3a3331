"""numpy, scipy, pandas, polars, Pillow and scikit-learn."""

import io

import numpy as np
import pytest
from PIL import Image

import fingerprint as fp
from support import edit_tests


def each(prelude, **programs):
    return {name: f"{prelude}\n{text}" for name, text in programs.items()}


NUMPY = "import numpy as np\nbig = np.arange(3_000_000).reshape(3, 1000, 1000)"
SPARSE = "import numpy as np, scipy.sparse as sp, scipy.stats"
PANDAS = "import datetime, numpy as np, pandas as pd"
POLARS = "import polars as pl"
PILLOW = "from PIL import Image\nred = Image.new('RGB', (4, 3), 'red')"
SKLEARN = """
from sklearn import ensemble, feature_extraction, linear_model, neighbors
X, y = [[n, n % 3] for n in range(40)], [n % 2 for n in range(40)]"""

SAME = (
    each(
        NUMPY,
        strides="obj = big.T[::2]<<~ .copy()>>",
        wide_rows="obj = big.reshape(2, -1)[:, ::-1]<<~ .copy()>>",
        mapped="np.save('a', big)\nobj = np.load('a.npy'<<~ , mmap_mode='r'>>)",
        objects="obj = np.array(['a', None, (1,)] * 9000, object)[::2]<<~ .copy()>>",
        strings="obj = np.array(['a' * 40, 'b', 'c'], np.dtypes.StringDType())[::2]<<~ .copy()>>",
        long_double="obj = np.frombuffer(bytearray([<<0 ~ 255>>] * 32), np.longdouble)\nobj[:] = 1",
        mask_not_made="obj = np.ma.array([1, 2]<<~ , mask=[0, 0]>>)\n<<~ obj.fill_value>>",
        vectorize_used="obj = np.vectorize(lambda x: x, otypes=[int])\n<<~ obj([1])>>",
        global_random="from numpy.random import rand, default_rng\nobj = [rand, default_rng, np.mean, np.add]\n<<~ rand()>>",
    )
    | each(
        SPARSE,
        unsorted="obj = sp.csr_array((<<[1, 2], [1, 0] ~ [2, 1], [0, 1]>>, [0, 2]), shape=(1, 2))",
        sparse_used="obj = [f(np.eye(3)) for f in (sp.csc_matrix, sp.coo_array, sp.lil_array, sp.dok_array, sp.dia_array, sp.bsr_array)]\n<<~ [m.sum() for m in obj]>>",
        distribution="obj = scipy.stats.norm(0, 1)\n<<~ obj.rvs()>>",
    )
    | each(
        PANDAS,
        range_index="obj = pd.Series([1, 2]<<~ , index=[0, 1]>>)",
        under_the_mask="obj = pd.Series(pd.arrays.IntegerArray(np.array([1, <<2 ~ 3>>]), np.array([False, True])))",
        concatenated="s = pd.Series(['a', None, 'b'])\nobj = <<s ~ pd.concat([s[:1], s[1:]])>>",
        frame_used="obj = pd.DataFrame({'t': ['a'], 'd': pd.to_datetime([0], utc=True), 'o': [{pd.NaT}]})\n<<~ obj.t.str.len(), obj.loc[0], obj.index.is_unique>>",
    )
    | each(
        POLARS,
        sliced="obj = <<pl.Series([[2], None]) ~ pl.Series([[1], [2], None])[1:]>>",
        categories="<<~ other = pl.Series(['z', 'b'], dtype=pl.Categorical)>>\nobj = pl.Series(['a', 'b'], dtype=pl.Categorical)",
    )
    | each(PILLOW, from_a_file="red.save('a.png')\nobj = <<red ~ Image.open('a.png')>>")
    | each(
        SKLEARN,
        forest="obj = ensemble.RandomForestClassifier(3, random_state=0).fit(X, y)\n<<~ obj.predict(X)>>",
        boosting="obj = ensemble.HistGradientBoostingClassifier(max_iter=2, random_state=0).fit(X, y)\n<<~ obj.predict(X)>>",
        neighbours="obj = neighbors.KNeighborsClassifier().fit(X, y)\n<<~ obj.predict(X)>>",
        vectorizer="obj = feature_extraction.text.CountVectorizer(stop_words=['a']).fit(['bb cc'])",
    )
)
DIFFER = (
    each(
        NUMPY,
        last_element="obj = big.T\nobj[-1, -1, -1] = <<0 ~ 1>>",
        byte_order="obj = np.zeros(2, '<<=i4 ~ >i4>>')",
        time_unit="obj = np.zeros(2, 'M8[<<s ~ ms>>]')",
        field="obj = np.zeros(2, [('a', 'i1'), ('b', 'f8', 2)])\nobj['b'][1, 1] = <<0 ~ 1>>",
        late_object="obj = np.array([*range(40_000), <<1 ~ True>>], object)",
        long_string="obj = np.array(['a' * 40 + '<<a ~ b>>'], np.dtypes.StringDType())",
        fill_value="obj = np.ma.array([1], fill_value=<<0 ~ 1>>)",
        under_a_mask="obj = np.ma.array([<<1 ~ 2>>], mask=True)",
        scalar_type="obj = <<float ~ np.float64>>(1)",
        subclass="obj = np.eye(2).view(<<np.ndarray ~ np.matrix>>)",
        strides_read="a = np.eye(3, order='<<C ~ F>>')\nobj = lambda: a.strides",
        seed="obj = np.random.default_rng(<<0 ~ 1>>)",
        legacy_seed="obj = np.random.RandomState(<<0 ~ 1>>)",
    )
    | each(
        SPARSE,
        position="obj = sp.coo_array(np.eye(3, k=<<1 ~ -1>>))",
        layout="obj = sp.<<csr ~ csc>>_array(np.eye(2))",
    )
    | each(
        PANDAS,
        index_step="obj = pd.Series([1, 2, 3], index=[0, 1, <<2 ~ 3>>])",
        unused_category="obj = pd.Categorical(['a'], ['a', '<<b ~ c>>'])",
        missing="obj = pd.Series([<<0 ~ None>>], dtype='Int64')",
        zone="obj = pd.Series(pd.to_datetime([0], utc=True)).dt.tz_convert(datetime.timezone(datetime.timedelta(hours=<<1 ~ 2>>), 'L'))",
        holidays="obj = pd.date_range('2024-01-01', periods=2, freq=pd.offsets.CustomBusinessDay(holidays=[<<~ '2024-01-03'>>]))",
        level="obj = pd.MultiIndex.from_tuples([(1, '<<a ~ b>>')])",
        attrs="obj = pd.DataFrame()\nobj.attrs['n'] = <<1 ~ 2>>",
    )
    | each(
        POLARS,
        nanosecond="obj = pl.Series([<<1 ~ 2>>], dtype=pl.Datetime('ns'))",
        column_name="obj = pl.DataFrame({'<<a ~ b>>': [1]})",
        struct="obj = pl.DataFrame({'a': [{'b': ['<<x ~ y>>']}]})",
    )
    | each(
        PILLOW,
        pixel="obj = red\nobj.putpixel((3, 2), (<<0 ~ 1>>, 0, 0))",
        palette="obj = Image.new('P', (1, 1))\nobj.putpalette([<<0 ~ 1>>, 0, 0])",
        rotation="obj = red\nobj.getexif()[274] = <<1 ~ 3>>",
        later_frame="red.save('a.gif', save_all=True, append_images=[Image.new('RGB', (4, 3), '<<blue ~ green>>')])\nobj = Image.open('a.gif')",
    )
    | each(SKLEARN, fitted="obj = linear_model.Ridge().fit(X, y<<~ [::-1]>>)")
)

test_same, test_differ, test_one_key_in_every_process = edit_tests(SAME, DIFFER)


def test_an_image_stays_unloaded():
    file = io.BytesIO()
    Image.new("RGB", (256, 256)).save(file, "JPEG")
    image = Image.open(file)
    fp.hash_object(image)
    image.draft("RGB", (32, 32))
    assert image.size == (32, 32)


def test_what_hides_its_content_is_refused():
    import numpy as np
    import polars as pl

    for obj in (np.frompyfunc(abs, 1, 1), pl.LazyFrame({"a": [1]})):
        with pytest.raises(fp.UnhashableError):
            fp.hash_object(obj)


@pytest.mark.parametrize("dtype", ["float64", "object"])
def test_a_view_that_repeats_its_memory_to_a_vast_size_is_refused(dtype):
    with pytest.raises(fp.UnhashableError, match="7,450 GiB"):
        fp.hash_object(np.broadcast_to(np.zeros(1, dtype), (10**6, 10**6)))
