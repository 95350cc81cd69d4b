"""The values that users choose from. They stand apart from their code, so that checking one imports no torch."""

from typing import Final, Literal, get_args

Method = Literal["joint", "ssd", "nmi"]
METHODS: Final[tuple[Method, ...]] = get_args(Method)

Precision = Literal["auto", "int8", "float32", "bfloat16", "float16"]
PRECISIONS: Final[tuple[Precision, ...]] = get_args(Precision)
