import pytest

from cbir_plugin.errors import UsageError
from cbir_plugin.settings import Settings


def test_flags_beat_variables_which_beat_the_file(tmp_path, monkeypatch):
    (tmp_path / "cbir.toml").write_text('port = 1\nmax-k = 2\nthreads = 3\nallow = ["/a,b"]')
    monkeypatch.setenv("CBIR_CONFIG", str(tmp_path / "cbir.toml"))
    monkeypatch.setenv("CBIR_PORT", "10")
    monkeypatch.setenv("CBIR_MAX_K", "20")
    settings = Settings.load(port="100")
    assert (settings.port, settings.max_k, settings.threads, settings.allow) == (100, 20, 3, ("/a,b",))


def test_lists_tables_and_the_engines_own_variables(monkeypatch):
    monkeypatch.setenv("OPENSEARCH_URL", "https://search.example")
    monkeypatch.setenv("CBIR_ALLOW", "/srv/photos, public")
    monkeypatch.setenv("CBIR_FETCH_HEADERS", '{"cdn.example": {"Authorization": "secret"}}')
    settings = Settings.load()
    assert (settings.url, settings.allow) == ("https://search.example", ("/srv/photos", "public"))
    assert settings.fetch_headers == {"cdn.example": {"Authorization": "secret"}}
    assert "secret" not in repr(settings)


def test_a_file_as_notepad_saves_it(tmp_path):
    (tmp_path / "cbir.toml").write_bytes(b'\xef\xbb\xbfport = 7\r\nallow = "/srv/photos"\r\n')
    assert Settings.load(tmp_path / "cbir.toml") == Settings(port=7, allow=("/srv/photos",))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("prot = 1", "unknown setting 'prot'"),
        ("port = -1", "'port'"),
        ("port = ", "line 1"),
        ("rate = nan", "'rate'"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "cbir.toml").write_text(text + "\n")
    with pytest.raises(UsageError, match=cause):
        Settings.load(tmp_path / "cbir.toml")
