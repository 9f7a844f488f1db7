"""Test, lint and benchmark sessions. ``nox`` runs the checks; ``nox -l`` lists everything."""

import shutil
import subprocess

import nox

nox.options.sessions = ["lint", "types", "numpy", "strict", "jax", "torch", "cuda", "cupy"]
nox.options.default_venv_backend = "venv"

PROJECT = nox.project.load_toml("pyproject.toml")
TORCH = "torch==2.13.0"


def install(session, extras="", *, groups=("test",), also=()):
    packages = nox.project.dependency_groups(PROJECT, *groups)
    session.install("-e", f".[{extras}]" if extras else ".", *packages, *also)


def pytest(session, backend, *args):
    session.run("pytest", "-q", "-n", "auto", "--backend", backend, *args, *session.posargs)


@nox.session
def lint(session):
    """Ruff, on all the code."""
    session.install("ruff")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")


@nox.session
def types(session):
    """Strict mypy, on the package."""
    install(session, "jax,plot", groups=(), also=["mypy"])
    session.run("mypy")


@nox.session
def numpy(session):
    """NumPy, and all that belongs to no backend: dataframes, Dask, plots and the docs."""
    install(session, "dask,plot,progress", groups=("test", "frames"))
    pytest(session, "numpy")


@nox.session
def strict(session):
    """The portable primitives, on array-api-strict."""
    install(session, also=["array-api-strict"])
    pytest(session, "strict")


@nox.session
@nox.parametrize("bits", [32, 64], ids=["32", "64"])
def jax(session, bits):
    """JAX on four simulated CPU devices."""
    install(session, "jax", groups=("test", "training") if bits == 32 else ("test",))
    pytest(session, f"jax{bits}")


@nox.session
def torch(session):
    """PyTorch tensors on the CPU."""
    install(session, also=[TORCH])
    pytest(session, "torch")


@nox.session
def cuda(session):
    """The CUDA kernels without a GPU: compiled for sm_90, and run on the CPU. Needs g++."""
    install(session, also=["ml-dtypes", "nvidia-cuda-nvrtc"])
    pytest(session, "cuda-emulated", "--compile-all")
    session.run("python", "benchmarks/gpu.py", "--quick")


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
    install(session, also=["ml-dtypes", f"cupy-cuda{version}x[ctk]>=14"])
    # One process: each worker would hold a context and a memory pool of its own.
    session.run("pytest", "-q", "--backend", "cupy", *session.posargs)


@nox.session
def bench_gpu(session):
    """CuPy and JAX on a GPU, beside their peers. Without one, only a quick run on the CPU."""
    version = cuda_version()
    libraries = [f"cupy-cuda{version}x[ctk]>=14", f"jax[cuda{version}]"] if version else []
    install(session, "jax", also=[*libraries, "torch" if version else TORCH, "torchmetrics"])
    session.run("python", "benchmarks/gpu.py", *([] if version else ["--quick"]), *session.posargs)
