import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cbir_plugin.errors import UsageError
from cbir_plugin.importing.table import read_table

CLEAN = 'image,title,price,sku\na.jpg,"Café, red",19.9,007\nb.jpg,Blue,5,120\n'
VALUES = {
    "a.jpg": {"title": "Café, red", "price": "19.9", "sku": "007"},
    "b.jpg": {"title": "Blue", "price": "5", "sku": "120"},
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    file = tmp_path_factory.mktemp("csv") / "table.csv"

    def read(content, **options):
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return {row.image: row.cells for row in read_table(file, **options).rows}

    return read


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace("image,title,price,sku", ' Image , "TITLE",Price,SKU'),
        CLEAN.replace("\n", ",,\n\n,,,,,\n"),
        "Spring range,,,\n\n" + CLEAN,
        "image;title;price;sku\na.jpg;Café, red;19.9;007\nb.jpg;Blue;5;120\n",
        "sep=;\nimage;title;price;sku\na.jpg;Café, red;19.9;007\nb.jpg;Blue;5;120\n",
        'title,price,image,sku\n"Café, red",19.9,a.jpg,007\nBlue,5,b.jpg,120\n',
        "title\timage\tprice\tsku\nCafé, red\ta.jpg\t19.9\t007\n Blue \tb.jpg\t5\t120\n",
    ],
)
def test_a_file_as_a_spreadsheet_saves_it_equals_the_clean_one(read, saved):
    assert read(saved) == VALUES


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_until_it_is_named(read, encoding):
    with pytest.raises(UsageError, match=r"is not utf-8 text.*--encoding"):
        read(CLEAN.encode(encoding))
    assert read(CLEAN.encode(encoding), encoding=encoding) == VALUES


def test_a_dot_in_a_name_makes_no_object(read):
    assert read("image,title,No.\na.jpg,1984,3\n") == {"a.jpg": {"title": "1984", "no_": "3"}}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no header with a column named 'image'"),
        ("file,title\na.jpg,A\n", "it begins 'file,title'"),
        ("image,Title,title\n", "two columns are named 'title'"),
        ("image,_cbir\na.jpg,1\n", "'_cbir' starts with an underscore"),
        ("image,title\na.jpg,A\nb.jpg,red, large\n", "line 3 has 'large' in column 3"),
        ('image,title\na.jpg,"open\nb.jpg,B\n', "line 2 is not valid CSV"),
        ("image,title\na.jpg," + "x" * 200_000, "line 2 is not valid CSV"),
        (b"PK\x03\x04\x14\x00\x06\x00\x08\x00\xa7", "save it as CSV UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_file_that_cannot_be_read_names_the_cause(read, content, cause):
    with pytest.raises(UsageError, match=cause):
        read(content)


@given(st.lists(st.text(st.sampled_from('ab ,;\t"\n|é'), max_size=8), max_size=5), st.sampled_from(",;\t|"))
def test_any_text_survives_the_round_trip(read, notes, delimiter):
    saved = io.StringIO()
    rows = [[f"{at}.jpg", f"<{note}>"] for at, note in enumerate(notes)]
    csv.writer(saved, delimiter=delimiter).writerows([["image", "note"], *rows])
    assert read(saved.getvalue()) == {image: {"note": note} for image, note in rows}


@given(st.text(st.sampled_from('a1.,;"\n\r\0 _'), max_size=40))
def test_any_content_gives_rows_or_a_usage_error(read, content):
    try:
        rows = read("image,a\n" + content)
    except UsageError as error:
        assert "line" in str(error)
    else:
        assert all(set(cells) <= {"a"} for cells in rows.values())
