"""Each line of the table of readers, against the real library."""

import ctypes

from reruns import call, rerun_tests

import fingerprint as fp
from support import python, write

# The name is computed, so that no string in the key gives it away.
NAME = "import numpy as np\ndef at(ending):\n    return f'data{os.extsep}{ending}'\nN = <<1~2>>\n"


def job(modules, make, read):
    return call(f"return {read}", before=f"{NAME}import {modules}\n{make}")


def output(modules, make):
    """The second run finds the file gone."""
    program = call(
        make,
        before=f"{NAME}import {modules}\nfor old in <<()~glob.glob(at('*'))>>:\n    os.remove(old)",
    )
    return program + "result = glob.glob(at('*')), N"  # fmt: skip


WAV = "soundfile.write(at('wav'), np.zeros(N), 8000)"
PNG = "cv2.imwrite(at('png'), np.full((4, 4), N, 'uint8'))"
VIDEO = """
out = cv2.VideoWriter(at('avi'), cv2.VideoWriter_fourcc(*'MJPG'), 5, (16, 16))
for _ in range(N):
    out.write(np.zeros((16, 16, 3), 'uint8'))
out.release()
"""
XML = "Path(at('xml')).write_text(f'<a>{N}</a>')"
PDF = """
if not os.path.exists(str(N)):
    Path(str(N)).touch()
    made = pypdfium2.PdfDocument.new()
    made.new_page(N, N)
    made.save(at('pdf'))
"""
TIFF = """
with rasterio.open(at('tif'), 'w', 'GTiff', 1, 1, 1, dtype='uint8', transform=rasterio.Affine.scale(2)) as made:
    made.write(np.full((1, 1, 1), %s, 'uint8'))
"""
SHAPES = "point = np.array([bytes.fromhex('0101' + '00' * 19)], object)\npyogrio.raw.write(at('shp'), point, [np.array([N])], ['n'], geometry_type='Point', crs='EPSG:4326')"
NETCDF = "with netCDF4.Dataset(at('nc'), 'w', format='NETCDF3_CLASSIC') as made:\n    made.n = N"
LMDB = """
if not os.path.exists(str(N)):
    Path(str(N)).touch()
    with lmdb.open(at('db')) as made, made.begin(write=True) as change:
        change.put(b'n', bytes([N]))
def first(path):
    with lmdb.open(path, readonly=True) as found, found.begin() as view:
        return view.get(b'n'), isinstance(found, lmdb.Environment)
"""
VOLUME = "sitk.WriteImage(sitk.GetImageFromArray(np.full((2, 2), N, 'uint8')), at('%s'))"
INDEX = "index = faiss.IndexFlatL2(N)\nfaiss.write_index(index, at('index'))"
WORDS = """
if not os.path.exists(str(N)):
    Path(str(N)).write_text('__label__a b\\n')
    fasttext.train_supervised(str(N), dim=N, thread=12, epoch=1, lr=0, verbose=0).save_model(at('bin'))
"""
HDF5 = """
with h5py.File(at('part'), 'w') as made:
    made['n'] = [N]
if not os.path.exists(at('h5')):  # it holds the time at which it was made
    with h5py.File(at('h5'), 'w') as made:
        made['link'] = h5py.ExternalLink(at('part'), 'n')
        layout = h5py.VirtualLayout((1,), 'i8')
        layout[:] = h5py.VirtualSource(at('part'), 'n', (1,))
        made.create_virtual_dataset('virtual', layout)
def first(name):
    with h5py.File(at('h5')) as found:
        return int(found[name][0])
"""
ONNX = """
from onnx import helper, numpy_helper
weights = numpy_helper.from_array(np.full(400, N, 'float32'), 'w')
graph = helper.make_graph([helper.make_node('Identity', ['w'], ['y'])], 'g', [], [helper.make_tensor_value_info('y', 1, [400])], [weights])
Path(at('weights')).unlink(True)
onnx.save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid('', 17)]), at('onnx'), save_as_external_data=True, location=at('weights'))
"""
CSV = "Path(at('csv')).write_text(f'n\\n{N}\\n')"

NOTICED = {
    "soundfile": job("soundfile", WAV, "len(soundfile.read(at('wav'))[0])"),
    "soundfile output": output("soundfile", "soundfile.write(at('wav'), np.zeros(1), 8000)"),
    "imread": job("cv2", PNG + "\nfrom cv2 import imread", "imread(at('png')).max()"),
    "imread of a file to come": job("cv2", f"<<pass~{PNG}>>", "cv2.imread(at('png')) is None"),
    "imwrite": output("cv2", "cv2.imwrite(at('png'), np.zeros((1, 1), 'uint8'))"),
    "VideoCapture": job("cv2", VIDEO, "cv2.VideoCapture(at('avi')).get(cv2.CAP_PROP_FRAME_COUNT)"),
    "PyAV": job("av, cv2", VIDEO, "len(list(av.open(at('avi')).decode()))"),
    "lxml": job("lxml.etree", XML, "lxml.etree.parse(at('xml')).getroot().text"),
    "lxml.html": job("lxml.html", XML, "str(lxml.html.parse(at('xml')).getroot().text_content())"),
    "a font": job("PIL.ImageFont", "Path(at('ttf')).write_bytes(PIL.ImageFont.load_default(9).font_bytes[: 9 if N == 2 else None])\ndef family(name):\n    try:\n        return PIL.ImageFont.truetype(name).getname()\n    except OSError:\n        return None", "family(at('ttf'))"),
    "pypdfium2": job("pypdfium2", PDF, "pypdfium2.PdfDocument(at('pdf')).get_page_size(0)"),
    "rasterio": job("rasterio", TIFF % "N", "rasterio.open(at('tif')).read().max()"),
    "pyogrio": job("pyogrio.raw", SHAPES, "pyogrio.raw.read(at('shp'))[3][0].tolist()"),
    "netCDF4": job("netCDF4", NETCDF, "netCDF4.Dataset(at('nc')).n"),
    "xarray": job("netCDF4, xarray", NETCDF, "xarray.load_dataset(at('nc'), engine='netcdf4').attrs"),
    "lmdb": job("lmdb", LMDB, "first(at('db'))"),
    "SimpleITK": job("SimpleITK as sitk", VOLUME % "nii", "sitk.ReadImage(at('nii'))[0, 0]"),
    "SimpleITK in two files": job("SimpleITK as sitk", VOLUME % "mhd", "sitk.ReadImage(at('mhd'))[0, 0]"),
    "faiss": job("faiss", INDEX, "faiss.read_index(at('index')).d"),
    "fasttext": job("fasttext", WORDS, "fasttext.load_model(at('bin')).get_dimension()"),
    "torch.from_file": job("torch", "np.full(1, N, 'float32').tofile(at('bin'))", "torch.from_file(at('bin'), size=1).item()"),
    "HDF5 external link": job("h5py", HDF5, "first('link')"),
    "HDF5 virtual dataset": job("h5py", HDF5, "first('virtual')"),
    "ONNX external data": job("onnx, onnxruntime", ONNX, "onnxruntime.InferenceSession(at('onnx')).run(None, {})[0][0]"),
    "duckdb.table": job("duckdb", CSV, "duckdb.table('./' + at('csv')).fetchall()"),
    "duckdb.table_function": job("duckdb", CSV, "duckdb.table_function('read_csv', [at('csv')]).fetchall()"),
    "pl.sql": job("polars as pl", CSV, "pl.sql(f\"select * from read_csv('{at('csv')}')\").collect().rows()"),
    "pl.SQLContext": job("polars as pl", CSV, "pl.SQLContext().execute(f\"select * from read_csv('{at('csv')}')\").collect().rows()"),
    "Pillow's switch": job("PIL.ImageFile", "PIL.ImageFile.LOAD_TRUNCATED_IMAGES = N == 2", "getattr(sys.modules[PIL.Image.__name__ + 'File'], 'LOAD_TRUNCATED_IMAGES')") + "PIL.ImageFile.LOAD_TRUNCATED_IMAGES = False",
}  # fmt: skip

REUSED = {
    "another image": job("cv2", PNG + "\ncv2.imwrite(at('jpg'), np.ones((4, 4), 'uint8'))", "cv2.imread(at('jpg')).max()"),
    "an output that was there": job("cv2", "<<Path(at('png')).touch()~pass>>", "cv2.imwrite(at('png'), np.ones((1, 1), 'uint8'))"),
}  # fmt: skip

test_noticed, test_reused = rerun_tests(NOTICED, REUSED)


def test_a_followed_function_can_still_be_sent_to_a_worker(here):
    write("""
        import functools, pickle, cloudpickle, cv2, lxml.etree
        import fingerprint as fp

        held = functools.partial(cv2.imread, flags=0), lxml.etree.parse
        before = fp.hash_object(held)
        fp.cached(lambda: 1)()
        assert fp.hash_object(held) == before
        for dumps in (pickle.dumps, cloudpickle.dumps):
            partial, parse, imread, size = pickle.loads(dumps([*held, cv2.imread, "a".__len__]))
            assert (partial.func, parse, imread, size()) == (cv2.imread, held[1], cv2.imread, 1)
            assert pickle.loads(dumps([len, "a".upper]))[1]() == "A"
    """)
    python("main.py")


def test_only_the_items_whose_files_were_replaced_are_computed(here, tally):
    def first_byte(name):
        tally()
        with open(ctypes.CDLL(None).open(name.encode(), 0), "rb") as file:
            return file.read(1)

    write("## a\none\n## b\none\n")
    assert fp.map(first_byte, ["a", "b"]) == [b"o", b"o"]
    write("## b\ntwo\n")
    assert (fp.map(first_byte, ["a", "b"]), tally.count) == ([b"o", b"t"], 3)
