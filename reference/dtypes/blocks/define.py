"""How a block format is declared."""

from collections.abc import Callable, Sequence

from tensorproof.reference.dtypes.records import DType, FieldSpec, Formula, lay_out

BLOCK_DTYPES: list[DType] = []


def block_format(
    name: str, *, ggml_id: int, elements: int, layout: Sequence[FieldSpec], zero_point: int = 0
) -> Callable[[Formula], Formula]:
    """Put a format in the dtype table. `zero_point` makes its lowest code 0 when added."""

    def register(formula: Formula) -> Formula:
        fields = lay_out(layout)
        size = 8 * fields[-1].end
        BLOCK_DTYPES.append(
            DType(
                name,
                "block",
                size,
                elements,
                ggml_id=ggml_id,
                layout=fields,
                formula=formula,
                zero_point=zero_point,
            )
        )
        return formula

    return register
