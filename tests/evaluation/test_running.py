import numpy as np
import pytest
from opensearchpy import helpers

from cbir_plugin.admin.enable import enable
from cbir_plugin.descriptors.table import DEFAULT_DESCRIPTORS
from cbir_plugin.errors import CbirError, IndexStateError, UsageError
from cbir_plugin.evaluation import Topic, evaluate
from cbir_plugin.evaluation.offline import rank_by_distance
from cbir_plugin.importing.indexing import import_folder
from cbir_plugin.settings import Settings
from tests.support.pictures import jpeg, write_folder

OPTIONAL = ("edge_histogram", "scalable_color", "color_structure", "block_mixture")


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Classes that cut across the families, so that the measures depend on the whole order."""
    folder = tmp_path_factory.mktemp("mixed")
    for family, member in np.ndindex(4, 6):
        file = folder / f"class{(family + member // 4) % 4}" / f"{family}-{member}.jpg"
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(jpeg(family, member))
    return folder


@pytest.fixture(scope="module")
def index(client, module_index_name, mixed):
    name = f"{module_index_name}-mixed"
    import_folder(client, mixed, name)
    enable(client, name, "image", base=str(mixed))
    return name


@pytest.mark.parametrize("method", ["default", "default:diffuse=no,edge_histogram=0.5", "rgb_3d_histogram"])
def test_look_alike_classes_are_found(tmp_path, method):
    write_folder(tmp_path)
    result = evaluate(tmp_path, method=method, cutoffs=[3])
    assert (result.pictures, result.measures.topics, result.measures.relevant, result.failed) == (
        12,
        12,
        36,
        {},
    )
    assert result.measures.precision[3] > 0.9


@pytest.mark.parametrize("method", ["default", "ltp"])
def test_an_unreadable_picture_is_listed_and_changes_nothing_else(tmp_path, method):
    write_folder(tmp_path)
    clean = evaluate(tmp_path, method=method)
    (tmp_path / "family0/half.jpg").write_bytes(jpeg()[:900])
    (tmp_path / "family1/empty.jpg").touch()
    (tmp_path / "family1/gone.jpg").symlink_to(tmp_path / "nowhere")
    (tmp_path / "family2/notes.txt").write_text("not a picture")
    result = evaluate(tmp_path, method=method)
    assert sorted(result.failed) == ["family0/half.jpg", "family1/empty.jpg", "family1/gone.jpg"]
    assert "empty" in result.failed["family1/empty.jpg"]
    assert result.measures == clean.measures


def test_a_class_is_a_whole_sub_folder_and_loose_pictures_are_no_topics(tmp_path):
    write_folder(tmp_path / "nested", families=2, members=2)
    write_folder(tmp_path, families=1, members=2)
    for member in range(2):
        (tmp_path / f"loose{member}.jpg").write_bytes(jpeg(5, member))
    result = evaluate(tmp_path, method="grey_histogram", count_query=True)
    assert (result.pictures, result.measures.topics, result.measures.relevant) == (8, 6, 4 * 4 + 2 * 2)


def test_a_run_in_which_every_picture_fails_says_why(tmp_path):
    write_folder(tmp_path)
    with pytest.raises(CbirError, match=r"12 pictures failed.*max_picture_bytes"):
        evaluate(tmp_path, settings=Settings(max_picture_bytes=10))


@pytest.mark.parametrize("method", ["default", "ltp"])
@pytest.mark.parametrize("counted", [False, True])
def test_k_pictures_are_retrieved_whether_or_not_the_query_counts(tmp_path, method, counted):
    write_folder(tmp_path)
    measures = evaluate(tmp_path, method=method, k=2, queries=3, count_query=counted).measures
    assert (measures.topics, measures.relevant, measures.relevant_retrieved) == (3, 9 + 3 * counted, 6)


def test_a_picture_is_as_near_as_the_nearest_example():
    places = np.array([0, 1, 4, 8, 10.0])
    topics = [Topic("t", np.array([0, 4]), np.array([1]))] * 70
    rankings = rank_by_distance(
        lambda rows: np.abs(places[rows, None] - places), topics, k=9, count_query=False
    )
    assert [ranking.tolist() for ranking in rankings] == [[1, 3, 2]] * 70


def test_qrels_with_two_examples_find_both_their_families(tmp_path):
    names = write_folder(tmp_path)
    (tmp_path / "qrels").write_text("".join(f"t 0 {name} 1\n" for name in [*names[:8], "lost.jpg"]))
    (tmp_path / "topics").write_text("t family0/0.jpg family1/0.jpg")
    result = evaluate(tmp_path, qrels=tmp_path / "qrels", topics=tmp_path / "topics")
    assert (result.measures.relevant, result.measures.map, list(result.failed)) == (6, 1, ["lost.jpg"])


@pytest.mark.parametrize(
    "options",
    [{}, {"k": 5}, {"count_query": True}, {"method": f"default:diffuse=no,{DEFAULT_DESCRIPTORS[0]}=3"}],
)
def test_offline_gives_what_the_index_gives(client, index, mixed, options):
    served = evaluate(mixed, client=client, index=index, queries=8, **options)
    assert served.measures == evaluate(mixed, queries=8, **options).measures
    assert 0 < served.measures.map < 1
    assert (served.service.searches, served.service.recall_against_exact) == (8, 1)
    assert 0 < served.service.median_ms <= served.service.p95_ms


def test_optional_descriptors_are_stored_and_searched(client, index_name, mixed):
    import_folder(client, mixed, index_name)
    enable(client, index_name, "image", base=str(mixed), descriptors=OPTIONAL)
    scores = set()
    for name in OPTIONAL:
        method = f"default:{name}=1," + ",".join(f"{other}=0" for other in DEFAULT_DESCRIPTORS)
        served = evaluate(mixed, method=method, client=client, index=index_name, queries=4).measures
        assert served == evaluate(mixed, method=method, queries=4).measures
        scores.add(served.map)
    assert len(scores) > 1


def test_an_index_needs_no_folder_and_its_other_documents_are_unjudged(client, index, mixed, tmp_path):
    (tmp_path / "qrels").write_text(
        "".join(f"class0/0-0.jpg 0 {name} 1\n" for name in ("class1/0-5.jpg", "class2/2-0.jpg", "x"))
    )
    served = evaluate(client=client, index=index, qrels=tmp_path / "qrels", settings=Settings(exact_limit=5))
    assert served.measures == evaluate(mixed, qrels=tmp_path / "qrels").measures
    assert (served.pictures, list(served.failed), served.service.recall_against_exact) == (24, ["x"], None)


def test_an_index_that_cannot_answer_says_why(client, index, index_name, mixed, tmp_path):
    helpers.bulk(client, [{"_index": index_name, "title": "plain"}])
    with pytest.raises(IndexStateError, match="run `cbir enable"):
        evaluate(mixed, client=client, index=index_name)
    with pytest.raises(UsageError, match="these are: image"):
        evaluate(mixed, client=client, index=index, field="photo")
    with pytest.raises(UsageError, match="'default' only"):
        evaluate(mixed, client=client, index=index, method="ltp")
    write_folder(tmp_path)
    with pytest.raises(CbirError, match="has this _id"):
        evaluate(tmp_path, client=client, index=index)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "at least 1"),
        ({"beta": float("nan")}, "beta"),
        ({"topics": "topics.txt"}, "goes with --qrels"),
        ({"method": "default:sift=1"}, "no parameter 'sift'"),
        ({"method": "default:edge_histogram=-1"}, "greater than or equal to 0"),
        ({"method": "default:" + ",".join(f"{name}=0" for name in DEFAULT_DESCRIPTORS)}, "above 0"),
        ({}, "one sub-folder a class"),
    ],
)
def test_wrong_options_are_refused(tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        evaluate(tmp_path, **options)
