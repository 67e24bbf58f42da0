from hypothesis import given, settings
from hypothesis import strategies as st
from streamfit.transport.files.blocks import _arrow_columns
from streamfit.transport.files.plain_blocks import plain_columns

CELLS = st.text("01.-é \\'\0", max_size=3) | st.text("ab", min_size=30, max_size=70)


def assert_as_arrow(block, separator, width):
    """Returns whether the fast path took the block."""
    if columns := plain_columns(block, separator, width):
        expected, misfits = _arrow_columns(block, separator, width)
        assert not misfits and [column.to_pylist() for column in columns] == [column.to_pylist() for column in expected]
    return bool(columns)


@given(st.data(), st.integers(1, 5), st.sampled_from(",;\t"), st.sampled_from(["\n", "\r\n"]))
def test_regular_lines_give_the_columns_that_arrow_does(data, width, separator, ending):
    rows = data.draw(st.lists(st.lists(CELLS, min_size=width, max_size=width), min_size=1, max_size=12))
    assert assert_as_arrow("".join(separator.join(row) + ending for row in rows).encode(), separator, width)


@settings(max_examples=1500)
@given(st.text(',,,\n\n\r"1\ufeff', min_size=1, max_size=9), st.integers(1, 3))
def test_any_other_text_is_declined_or_gives_them_too(text, width):
    assert_as_arrow(text.encode() + b"\n", ",", width)
