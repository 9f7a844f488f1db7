"""Names for what the Array API standard does not yet give types for."""

from typing import Any, TypeAlias

Array: TypeAlias = Any
"""An array of any supported library."""

ArrayLike: TypeAlias = Any
"""An array, or a list, dataframe column or sparse matrix."""

Namespace: TypeAlias = Any
"""An Array API namespace, called ``xp`` throughout."""

Result: TypeAlias = Any
"""A Python float or NumPy array for host input; otherwise an array of the input's library."""
