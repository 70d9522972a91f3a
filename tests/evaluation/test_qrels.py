import re

import pytest

from cbir_plugin.errors import UsageError
from cbir_plugin.evaluation.qrels import read_qrels

PICTURES = ["a/one.jpg", "a/two words.jpg", "b/café.png", "b/four.jpg", "c/five.jpg"]
QRELS = "t1 0 a/two words.jpg 2\nt1 0 b/café.png 0\nt1 0 b/four.jpg -1\nt2 0 a/one.jpg 1\n"
TOPICS = "t1 a/one.jpg\nt1 c/five.jpg\nt2 a/two words.jpg\n"
EXPECTED = {"t1": ([0, 4], [1], [2]), "t2": ([1], [0], [])}


@pytest.fixture
def read(tmp_path):
    def read(qrels=QRELS, topics=TOPICS, pictures=PICTURES, encoding="utf-8"):
        (tmp_path / "qrels").write_bytes(qrels.encode(encoding))
        (tmp_path / "topics").write_bytes((topics or "").encode(encoding))
        return read_qrels(tmp_path / "qrels", topics and tmp_path / "topics", pictures)

    return read


def summary(labelled):
    return {
        t.name: (t.examples.tolist(), t.relevant.tolist(), t.irrelevant.tolist()) for t in labelled.topics
    }


def tabbed(text):
    return text.replace(" ", "\t").replace("two\twords", "two words")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r").strip(),
        lambda text: "# judged in May\n\n" + text.replace("\n", "  \n\n"),
        lambda text: text.replace(" 0 ", "   Q0  "),
        lambda text: text.replace("/", "\\"),
        lambda text: text.replace(" a/", " ./a/").replace("é", "e\u0301"),
        lambda text: text.replace(".jpg", "").replace(".png", ""),
        lambda text: text.replace("a/", "").replace("b/", ""),
        lambda text: text.replace(" 2\n", " 2.0\n") + text,
        lambda text: text.replace("a/two words.jpg", '"a/two words.jpg"'),
        tabbed,
        lambda text: re.sub(r"[^\t\n]+", r'"\g<0>"', tabbed(text)),
        lambda text: tabbed(text).replace("\n", "\t\t\n") + "\t\t\t\n",
        lambda text: tabbed(text).replace("\t0\t", "\t"),
    ],
)
def test_files_as_people_save_them_read_alike(read, save):
    labelled = read(save(QRELS), save(TOPICS))
    assert (labelled.pictures, summary(labelled)) == (tuple(PICTURES), EXPECTED)


def test_a_line_may_hold_several_examples(read):
    labelled = read(topics="t1 one five\nt2\ttwo words")
    assert (labelled.pictures, summary(labelled)) == (tuple(PICTURES), EXPECTED)


def test_without_a_topics_file_a_topic_is_named_after_its_example(read):
    assert summary(read("five 0 one 1", None)) == {"five": ([4], [0], [])}


def test_document_ids_match_exactly(read):
    assert read("a\\1.x 0 a/1.x 1\na\\1.x 0 1 1", None, None).pictures == ("a/1.x", "1", "a\\1.x")


def test_leaving_pictures_out_renumbers_the_rest(read):
    assert summary(read().without({"a/one.jpg"})) == {"t1": ([3], [0], [1]), "t2": ([0], [], [])}
    assert list(summary(read().without({"a/two words.jpg"}))) == ["t1"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"qrels": "topic iteration picture grade\n" + QRELS}, "line 1: .* no header"),
        ({"qrels": "t1,0,a/one.jpg,1"}, "spaces or tabs"),
        ({"qrels": "t1 0 one 0.5"}, "whole number"),
        ({"qrels": "t1 Q0 one 1 0.93 my-run"}, "topic 0 picture grade"),
        ({"qrels": QRELS + "t2 0 one 0"}, "line 5: 'one' already has another grade"),
        ({"qrels": "\n"}, "holds no judgements"),
        ({"qrels": "t1 0 " + "x " * 40_000}, "longer than"),
        ({"qrels": "t1 0 one 1", "pictures": ["a/one.jpg", "b/one.png"]}, "could be a/one.jpg or b/one.png"),
        ({"topics": "t1 one"}, "no example for topic 't2'"),
        ({"topics": TOPICS + "T1 four"}, "line 4: topic 'T1' has no judgements"),
        ({"topics": "t1,one"}, "line 1: expected 'topic picture'"),
        ({"encoding": "utf-16"}, "as UTF-8"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused_with_the_cause(read, files, message):
    with pytest.raises(UsageError, match=message):
        read(**files)
