"""Where a picture's bytes come from: references, the allow list, files and HTTP."""
