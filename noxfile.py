"""Test, lint and benchmark sessions. ``nox`` runs the checks; ``nox -l`` lists everything.

NumPy runs every test. Each other library runs the tests that are about it, and a fixed share of the
rest, the smaller the more it must compile. ``nox -- --share 1`` runs them all, in a few hours.
"""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nox

nox.options.default_venv_backend = "venv"

PROJECT = nox.project.load_toml("pyproject.toml")
TORCH = "torch==2.13.0"
DEVICE = "not fractions"  # Each of its random lengths would be compiled anew.


def install(session, extras="", *, groups=("test",), also=()):
    session.env["PYTHONDONTWRITEBYTECODE"] = ""  # Modules are compiled once, when first imported.
    packages = nox.project.dependency_groups(PROJECT, *groups)
    session.install("--no-compile", "-e", f".[{extras}]" if extras else ".", *packages, *also)


def pytest(session, backend, share, *args):
    options = ["--backend", backend, f"--share={share}", *args, *session.posargs]
    session.run("pytest", "-q", "-n", "auto", "--dist", "worksteal", *options)


@nox.session
def lint(session):
    """Ruff, on all the code."""
    session.install("ruff")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")


@nox.session
def types(session):
    """Strict mypy, on the package and on what it shows its users."""
    install(session, "jax,plot", groups=(), also=["mypy"])
    session.run("mypy")
    session.run("mypy", "examples/typed.py")


@nox.session
def sample(session):
    """The sample that plain pytest runs, with all the libraries in one process."""
    install(session, "dev", groups=())
    session.run("pytest", "-q", "-n", "auto", "--dist", "worksteal")


@nox.session
def numpy(session):
    """NumPy, and all that belongs to no backend: dataframes, Dask and plots."""
    install(session, "dask,plot,progress", groups=("test", "frames", "references"))
    pytest(session, "numpy", 1)


@nox.session
def strict(session):
    """The portable primitives, on array-api-strict."""
    install(session, also=["array-api-strict"])
    pytest(session, "strict", 0.25)


@nox.session
@nox.parametrize("bits", [32, 64], ids=["32", "64"])
def jax(session, bits):
    """JAX on four simulated CPU devices."""
    install(session, "jax", groups=("test", "training") if bits == 32 else ("test",))
    # Compiling takes most of the time. What the optimiser does to rounding shows in 32 bits, in
    # the hard cases and the other files; the laws are about batching.
    if bits == 32:
        pytest(session, "jax32", 0.05, "--ignore", "tests/test_laws.py")
    session.env["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
    files = ["tests/test_laws.py"] if bits == 32 else ["tests", "--ignore", "tests/test_jax.py"]
    pytest(session, f"jax{bits}", 0.04, *files)
    # With the path of an accelerator, where each of these compiles what it computes.
    files = (
        ["references", "laws", "meaning", "jax_accelerators"] if bits == 32 else ["differential"]
    )
    pytest(session, f"jax{bits}-device", 0.04, *(f"tests/test_{x}.py" for x in files), "-k", DEVICE)


def newer_python():
    for name in ("python3.14", "python3.13", "python3.12"):
        if shutil.which(name) and not subprocess.run([name, "-V"], capture_output=True).returncode:
            return name
    return None


@nox.session(python=newer_python())
def jax_newest(session):
    """The JAX tests on the newest JAX, which needs Python 3.12 or later."""
    if not session.python:
        session.skip("there is no Python 3.12 or later")
    install(session, "jax", groups=("test", "training"))
    session.env["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
    pytest(session, "jax32", 0.03, "-k", "test_jax or test_hard_cases or test_interactions")


@nox.session
def oldest(session):
    """The oldest NumPy and array-api-compat that the package admits."""
    floors = [x.replace(">=", "==") for x in PROJECT["project"]["dependencies"]]
    install(session, also=floors)
    files = [f"tests/test_{name}.py" for name in ("references", "laws", "long_inputs")]
    pytest(session, "numpy", 0.3, *files, "-k", "not fractions")


@nox.session
def torch(session):
    """PyTorch tensors on the CPU: by way of NumPy, and with the path of an accelerator."""
    install(session, also=[TORCH])
    pytest(session, "torch", 0.15)
    pytest(session, "torch-device", 0.25)
    pytest(session, "torch32-device", 0.15)  # As on Apple's GPUs.


@nox.session
def cuda(session):
    """The CUDA kernels without a GPU: compiled for sm_90, and run on the CPU. Needs g++."""
    install(session, also=["ml-dtypes", "nvidia-cuda-nvrtc"])
    pytest(session, "cuda-emulated", 0.04, "--compile-all")


def cuda_version():
    """The major version of CUDA that suits this machine's driver, or None if there is no GPU."""
    if not shutil.which("nvidia-smi"):
        return None
    driver = subprocess.run(["nvidia-smi"], capture_output=True, text=True)
    return None if driver.returncode else 12 if "CUDA Version: 12" in driver.stdout else 13


@nox.session
def cupy(session):
    """CuPy, on a GPU."""
    if not (version := cuda_version()):
        session.skip("nvidia-smi finds no GPU")
    install(session, f"cuda{version}", also=["ml-dtypes"])
    # One process: each worker would hold a context and a memory pool of its own.
    session.run("pytest", "-q", "--backend", "cupy", *session.posargs)


@nox.session(default=False)
def gpu(session):
    """JAX arrays and tensors, on a GPU."""
    if not (version := cuda_version()):
        session.skip("nvidia-smi finds no GPU")
    install(session, also=[f"jax[cuda{version}]", "torch"])
    for backend in ("torch-device", "jax32-device"):
        session.run("pytest", "-q", "--backend", backend, "--gpu", *session.posargs)


@nox.session(default=False)
def bench_gpu(session):
    """CuPy and JAX on a GPU, beside their peers. Without one, only a quick run on the CPU."""
    version = cuda_version()
    libraries = [f"cupy-cuda{version}x[ctk]>=14", f"jax[cuda{version}]"] if version else []
    install(session, "jax", also=[*libraries, "torch" if version else TORCH, "torchmetrics"])
    session.run("python", "benchmarks/gpu.py", *([] if version else ["--quick"]), *session.posargs)


@nox.session(default=False)
def bench(session):
    """The benchmarks; ``-- --help`` lists them. By default, the seven common metrics."""
    install(session, "jax,plot", groups=("test", "peers", "compiled-peers"), also=[TORCH])
    session.run("python", "-m", "benchmarks", *session.posargs or ["core"])


@nox.session(default=False)
def bench_judging(session):
    """The bootstrap, slices and the other tools, beside their peers."""
    install(session, "jax", groups=("test", "peers", "training"), also=[TORCH])
    session.run("python", "-m", "benchmarks.judging", *session.posargs)


@nox.session(default=False)
def bench_coverage(session):
    """How often intervals cover the true value, in simulation."""
    install(session, groups=())
    session.run("python", "-m", "benchmarks.coverage", *session.posargs)


@nox.session
def docs(session):
    """Every snippet and example runs, and so does every benchmark, at a tiny size."""
    install(session, "jax,dask,plot,progress", groups=("test", "training", "peers"), also=[TORCH])
    scripts = [
        ["-m", "benchmarks", "--quick"],
        ["docs/check.py", "README.md", *sorted(Path("docs").glob("*.md"))],
        *([example] for example in sorted(Path("examples").glob("*.py"))),
        ["-m", "benchmarks.judging", "--quick"],
        ["-m", "benchmarks.coverage", "--quick"],
        ["benchmarks/gpu.py", "--quick"],
    ]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda script: session.run("python", *script, silent=True), scripts))


@nox.session
@nox.parametrize("source", ["wheel", "git"], ids=["wheel", "git"])
def installed(session, source):
    """The README runs outside the checkout, with nothing but the required dependencies."""
    root, elsewhere = Path.cwd(), Path(session.create_tmp()).absolute()
    if source == "wheel":
        session.run_install("pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", elsewhere, ".")
    target = next(elsewhere.glob("*.whl")) if source == "wheel" else f"git+{root.as_uri()}"
    session.install("--no-compile", str(target))
    session.chdir(elsewhere)
    session.run("python", root / "docs" / "check.py", root / "README.md")
    where = "import arraymetrics; print(*arraymetrics.__path__)"
    if package := session.run("python", "-c", where, silent=True):  # None under --install-only.
        check_shipped(root / "arraymetrics", Path(package.strip()))


def check_shipped(source, package):
    assert package != source
    for path in source.rglob("*"):
        if path.suffix in (".cu", ".cuh", ".typed"):
            assert (package / path.relative_to(source)).exists(), path
