"""Test, lint and benchmark sessions. ``nox`` runs the checks; ``nox -l`` lists everything."""

import shutil
import subprocess

import nox

nox.options.sessions = ["lint", "types", "numpy", "strict", "jax", "torch", "cupy"]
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


def cuda_extra(session):
    """The extra that suits this machine's driver. Skips the session if there is no GPU."""
    if not shutil.which("nvidia-smi"):
        session.skip("no NVIDIA GPU: nvidia-smi is not installed")
    driver = subprocess.run(["nvidia-smi"], capture_output=True, text=True)
    if driver.returncode:
        session.skip("no NVIDIA GPU: nvidia-smi finds no device")
    return "cuda12" if "CUDA Version: 12" in driver.stdout else "cuda13"


@nox.session
def cupy(session):
    """CuPy, on a GPU."""
    install(session, cuda_extra(session))
    pytest(session, "cupy")
