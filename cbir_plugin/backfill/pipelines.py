"""The scripts that the engine runs for us."""

from cbir_plugin.json_text import Json
from cbir_plugin.storage.values import ROOT

KEEP_VERSION = "cbir-keep-version-1"
CARRIER = f"{ROOT}_keep"

# The engine parses a source for a script and writes it out again. Each repair is a path, then either
# the text of the number there or the order of the object's keys.
_REPAIR = """
void repair(def source, def repairs) {
  for (def each : repairs) {
    def parent = source;
    int last = each.size() - 2;
    for (int i = 0; i < last; i++) { parent = parent[each[i]]; }
    def key = each[last];
    def wanted = each[last + 1];
    if (wanted instanceof String) {
      parent[key] = new BigDecimal(wanted);
    } else {
      Map ordered = new LinkedHashMap();
      for (def name : wanted) { ordered.put(name, parent[key][name]); }
      parent[key] = ordered;
    }
  }
}
"""
_KEEP_VERSION = f"""
def keep = ctx.remove('{CARRIER}');
repair(ctx, keep.repairs);
ctx._version = keep.version;
ctx._version_type = 'external_gte';
"""
_UPDATE = f"""
repair(ctx._source, params.repairs);
for (def key : params.remove) {{ ctx._source.remove(key); }}
if (params.value != null) {{ ctx._source.{ROOT} = params.value; }}
"""
# The first 13 hex digits of a reference's SHA-256 are its digest.
_DROP_STALE = f"""
void collect(def value, String rest, Set digests) {{
  if (value instanceof List) {{
    for (def item : value) {{ collect(item, rest, digests); }}
  }} else if (rest.isEmpty()) {{
    String digest = String.valueOf(value).trim().sha256();
    digests.add(Long.parseLong(digest.substring(0, 13), 16));
  }} else if (value instanceof Map) {{
    for (String key : value.keySet()) {{
      if (rest == key) {{ collect(value[key], '', digests); }}
      if (rest.startsWith(key + '.')) {{ collect(value[key], rest.substring(key.length() + 1), digests); }}
    }}
  }}
}}
def described = ctx.{ROOT}?.get(params.field)?.reference;
if (described != null) {{
  Set digests = new HashSet();
  collect(ctx, params.field, digests);
  for (def digest : described) {{
    if (!digests.contains((long) digest)) {{ ctx.{ROOT}.remove(params.field); }}
  }}
}}
"""


def _one_line(script: str) -> str:
    return " ".join(script.split())


UPDATE_SCRIPT = _one_line(_REPAIR + _UPDATE)


def keep_version_pipeline() -> Json:
    """Lets a write both compare sequence numbers and keep the document's version."""
    return {
        "description": "Used by cbir backfills: puts back a document's version, numbers and key order.",
        "processors": [{"script": {"lang": "painless", "source": _one_line(_REPAIR + _KEEP_VERSION)}}],
    }


def drop_stale_pipeline(field: str) -> Json:
    """An optional default pipeline, so that a document is never found by a picture that it has lost."""
    script = {"lang": "painless", "source": _one_line(_DROP_STALE), "params": {"field": field}}
    return {
        "description": "Drops the descriptors of pictures that a document no longer refers to.",
        "processors": [{"script": {**script, "ignore_failure": True}}],
    }
