"""fastText models and ONNX Runtime sessions count by their weights."""

import fasttext
import numpy
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import fingerprint as fp


def train(here, label="b", **options):
    words = " ".join(f"w{number}" for number in range(300))  # quantizing needs 256 rows
    (here / "rows.txt").write_text(f"__label__a good\n__label__{label} bad {words}\n")
    options = {
        "dim": 4,
        "epoch": 1,
        "thread": 1,
        "verbose": 0,
        "wordNgrams": 2,
        "bucket": 50,
    } | options
    return fasttext.train_supervised("rows.txt", **options)


@pytest.fixture
def load(here):
    """Loads a small classifier. Training is slow, and leaves some rows uninitialised."""
    model = train(here)
    shapes = model.get_input_matrix().shape, model.get_output_matrix().shape
    model.set_matrices(*(numpy.random.default_rng(0).random(shape, "float32") for shape in shapes))
    model.save_model("model.bin")
    return lambda: fasttext.load_model("model.bin")


def test_a_fasttext_model_keeps_its_key_through_use_and_saving(load):
    model = load()
    before = fp.hash_object(model)
    assert model.words and model.labels and model.get_sentence_vector("good").any()
    model.save_model("other.bin")
    assert fp.hash_object(model) == before == fp.hash_object(fasttext.load_model("other.bin"))


def test_a_fasttext_models_weights_labels_and_settings_count(load, here):
    models = [load(), load(), load(), train(here, label="c"), train(here, wordNgrams=3)]
    inputs, outputs = models[0].get_input_matrix(), models[0].get_output_matrix()
    models[1].set_matrices(inputs + 1, outputs)
    models[2].set_matrices(inputs, outputs + 1)
    for model in models[3:]:
        model.set_matrices(inputs, outputs)
    assert len(set(map(fp.hash_object, models))) == len(models)


def test_quantized_weights_count(load):
    def key(shift):
        model = load()
        model.set_matrices(model.get_input_matrix() + shift, model.get_output_matrix())
        model.quantize(verbose=0)
        return fp.hash_object(model)

    assert key(0) == key(0) != key(1)


def export(path, factor, external=False):
    vector = lambda name: helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", 512])
    weights = numpy_helper.from_array(numpy.full(512, factor, "float32"), "w")
    node = helper.make_node("Mul", ["x", "w"], ["y"])
    graph = helper.make_graph([node], "scale", [vector("x")], [vector("y")], [weights])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, str(path), save_as_external_data=external, location="weights")
    return path


def session(model, options=None):
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


@pytest.mark.parametrize("external", [False, True])
def test_a_session_counts_by_its_weights_and_not_by_their_place(tmp_path, external):
    key = lambda folder, factor: fp.hash_object(
        session(export(tmp_path / folder / "m.onnx", factor, external))
    )
    assert key("a", 1) == key("b", 1) != key("c", 2)


def test_a_session_keeps_its_key_through_use_and_a_new_export(tmp_path):
    path = export(tmp_path / "m.onnx", 1)
    first = session(path)
    key = fp.hash_object(session(path.read_bytes()))
    assert fp.hash_object(first) == key
    first.run(None, {"x": numpy.ones((1, 512), "float32")})
    export(path, 2)
    assert fp.hash_object(first) == key != fp.hash_object(session(path))


def test_a_session_whose_file_was_replaced_before_it_was_keyed_is_refused(tmp_path):
    old = session(export(tmp_path / "m.onnx", 1))
    export(tmp_path / "m.onnx", 2)
    with pytest.raises(fp.UnhashableError, match="has changed since the session was made"):
        fp.hash_object(old)


def test_a_sessions_optimizations_count(tmp_path):
    path, options = export(tmp_path / "m.onnx", 1), onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    assert fp.hash_object(session(path)) != fp.hash_object(session(path, options))
