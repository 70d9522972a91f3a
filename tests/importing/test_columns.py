import pytest
from hypothesis import given
from hypothesis import strategies as st

from cbir_plugin.importing.columns import column_of


@pytest.mark.parametrize(
    ("cells", "delimiter", "values"),
    [
        (["1", "-20", "0"], ",", [1, -20, 0]),
        (["1", "0.5", "1.99E+01"], ",", [1.0, 0.5, 19.9]),
        (["1.250", "900"], ",", [1.25, 900.0]),
        (["1,250", "19.9"], ",", [1250.0, 19.9]),
        (["1,250", "2,5"], ";", [1.25, 2.5]),
        (["1.250,50", "1 250", "7"], ";", [1250.5, 1250.0, 7.0]),
    ],
)
def test_numbers_are_read_in_either_convention(cells, delimiter, values):
    column = column_of(cells, delimiter)
    assert [repr(column.read(cell)) for cell in cells] == list(map(repr, values))


@pytest.mark.parametrize(
    ("cells", "doubted"),
    [
        (["1", "02"], "02"),
        (["1", "2.5", "n/a"], "n/a"),
        (["+4420", "5"], "+4420"),
        (["900", "1,250"], "1,250"),
        (["900", "1.250"], "1.250"),
        (["100,200,300"], "100,200,300"),
        (["555 123 456"], "555 123 456"),
        (["1.5", "2,5"], "1.5"),
        (["nan", "inf", "1e5", "1_0", "٣"], None),
        (["12345678901234567890"], None),
        (["red", "blue", "3"], None),
    ],
)
def test_anything_less_than_sure_stays_text_and_a_near_miss_is_named(cells, doubted):
    column = column_of(cells, ";")
    assert (column.type, list(map(column.read, cells))) == ("text", cells)
    assert column.doubt == (doubted and f"{doubted!r} is not surely a number")


@given(st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=5), st.sampled_from([",.", ".,", " ,"]))
def test_formatted_prices_come_back(cents, marks):
    cells = [f"{each / 100:,.2f}".translate(str.maketrans(",.", marks)) for each in cents]
    assert list(map(column_of(cells, ";").read, cells)) == [each / 100 for each in cents]
