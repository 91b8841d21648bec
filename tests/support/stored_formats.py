"""The files that earlier releases wrote, and helpers that read and edit a model file."""

import json
import zipfile

from support import REPOSITORY_ROOT

FORMATS_DIRECTORY = REPOSITORY_ROOT / "tests/formats"
FORMAT_1_DIRECTORY = FORMATS_DIRECTORY / "1"
KINDS_DIRECTORY = FORMAT_1_DIRECTORY / "kinds"
MODEL_PATHS = [
    *sorted(KINDS_DIRECTORY.glob("*.model")),
    *sorted(FORMATS_DIRECTORY.glob("[2-9]/*.model")),
]


def format_model_id(path):
    return f"{path.parent.name}/{path.stem}"


def read_model_document(path, **json_options):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("model.json"), **json_options)


def write_edited_model(source, target, edit_text):
    """Copy the model file `source` to `target`, with `edit_text` applied to its document."""
    with zipfile.ZipFile(source) as original, zipfile.ZipFile(target, "w") as copy:
        for name in original.namelist():
            content = original.read(name)
            copy.writestr(name, edit_text(content.decode()) if name == "model.json" else content)
    return target
