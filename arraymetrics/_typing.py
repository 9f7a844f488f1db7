"""Names for what the Array API standard does not yet give types for."""

from collections.abc import Sequence
from typing import (
    TYPE_CHECKING,
    Any,
    Literal,
    ParamSpec,
    Protocol,
    TypeAlias,
    TypeVar,
    overload,
)

from numpy.typing import NDArray

Array: TypeAlias = Any
"""An array of any supported library."""

ArrayLike: TypeAlias = Any
"""An array, or a list, dataframe column or sparse matrix."""

Namespace: TypeAlias = Any
"""An Array API namespace, called ``xp`` throughout."""

Result: TypeAlias = Any
"""A Python float or NumPy array for host input; otherwise an array of the input's library."""

P = ParamSpec("P")
R = TypeVar("R", covariant=True)

if TYPE_CHECKING:
    import typing_extensions

    A = typing_extensions.TypeVar("A", default=float)
    """The type of the arrays that are not on the host; with none, that of the result."""
else:
    A = TypeVar("A")


class Frame(Protocol):
    """A dataframe, or one of its columns."""

    def to_numpy(self) -> Any: ...


HostData: TypeAlias = NDArray[Any] | Sequence[Any] | Frame


class Public(Protocol[P, R]):
    """A metric, which takes its function's parameters and those of every metric."""

    __name__: str

    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...
    @overload
    def __call__(self, *args: Any, **kwargs: Any) -> R: ...


class Score(Protocol[P]):
    """A metric with a best value, and options ``P``. It gives host data a float.

    The first signature has every option that leaves the value a single number. All of them type
    their data alike, or mypy would take a NumPy array to match several, and give up.
    """

    __name__: str

    @overload
    def __call__(
        self,
        y_true: HostData | A,
        y_pred: HostData | A = ...,
        *,
        y_proba: HostData | A = ...,
        y_score: HostData | A = ...,
        logits: HostData | A = ...,
        sample_weight: ArrayLike | None = ...,
        mask: ArrayLike | None = ...,
        average: Literal["binary", "micro", "macro", "weighted", "samples"] = ...,
        multioutput: Literal["uniform_average", "variance_weighted"] = ...,
        labels: Any = ...,
        pos_label: Any = ...,
        num_classes: int | None = ...,
        multilabel: bool | None = ...,
        class_axis: int | None = ...,
        ignore_index: Any = ...,
        adjusted: bool = ...,
        alpha: float | Sequence[float] = ...,
        average_method: Literal["min", "geometric", "arithmetic", "max"] = ...,
        channel_axis: int | None = ...,
        data_range: float | None = ...,
        fair: bool = ...,
        gain: Literal["linear", "exponential"] = ...,
        no_relevant: Literal["zero", "skip"] = ...,
        queries: ArrayLike | None = ...,
        scale: ArrayLike | None = ...,
        seasonality: int = ...,
        y_train: ArrayLike | None = ...,
        beta: float = ...,
        bins: int | None = ...,
        delta: float = ...,
        force_finite: bool = ...,
        ignore_ties: bool = ...,
        k: int | None = ...,
        log_base: float = ...,
        max_fpr: float | None = ...,
        multi_class: Literal["raise", "ovr", "ovo"] = ...,
        n_bins: int = ...,
        n_features: int = ...,
        norm: Literal["l1", "l2", "max"] = ...,
        normalize: bool = ...,
        power: float = ...,
        replace_undefined_by: float = ...,
        scale_by_half: bool | Literal["auto"] = ...,
        weights: Literal["linear", "quadratic"] | None = ...,
        zero_division: float | Literal["warn"] = ...,
    ) -> A: ...
    @overload
    def __call__(
        self,
        y_true: HostData | A,
        y_pred: HostData | A,
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Result: ...
    @overload
    def __call__(
        self,
        y_true: HostData | A = ...,
        y_pred: HostData | A = ...,
        *columns: Any,
        y_proba: HostData | A = ...,
        y_score: HostData | A = ...,
        logits: HostData | A = ...,
        sample_weight: ArrayLike | None = ...,
        mask: ArrayLike | None = ...,
        **options: Any,
    ) -> Result: ...
