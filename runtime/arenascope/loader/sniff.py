"""Recognises the files that people open by mistake for an ONNX model."""

import re

HEAD_BYTES = 1024

ORT_FILE = "an ONNX Runtime .ort file, which only ONNX Runtime reads. Open the .onnx file it was made from."
_EXPORT = "Export the model to ONNX first."
_UNPACK = "Unpack it and open the .onnx file inside."

# Looked for before parsing, so each must be something that no ONNX file starts with.
_KINDS = tuple(
    (re.compile(pattern, re.DOTALL), description)
    for pattern, description in (
        (
            rb"(\xef\xbb\xbf)?\s*<(?i:!doctype html|html|head|body|!--|meta|script)",
            "an HTML page, not an ONNX model: the download saved the page that links to the file. "
            "Download the file itself (on Hugging Face, use /resolve/ in the address instead of /blob/).",
        ),
        (rb"[^\x08]...ORTM", ORT_FILE),
        (rb"[^\x08]...TFL3", f"a TensorFlow Lite model, not an ONNX model. {_EXPORT}"),
        (rb"PK\x03\x04.*(\.pkl|/byteorder)", f"a PyTorch checkpoint, not an ONNX model. {_EXPORT}"),
        (rb"PK\x03\x04", f"a zip archive, not an ONNX model. {_UNPACK}"),
        (
            rb"\x1f\x8b|BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|[^\x08].{256}ustar",
            f"an archive, not an ONNX model. {_UNPACK}",
        ),
        (rb"\x80[\x02-\x05][\x8a\x95c}]", f"a Python pickle, not an ONNX model. {_EXPORT}"),
        (rb"GGUF", f"a GGUF model, not an ONNX model. {_EXPORT}"),
        (rb"\x89HDF", f"an HDF5 (Keras) file, not an ONNX model. {_EXPORT}"),
        (rb'....\x00{4}\{"', f"a safetensors file, which holds weights but no graph. {_EXPORT}"),
        (rb"\x93NUMPY", "a NumPy array, not an ONNX model."),
        (rb"\x89PNG|\xff\xd8\xff|GIF8", "an image, not an ONNX model."),
        (
            rb"\s*(ir_version\s*:|<\s*ir_version|\{\s*\"ir_?[vV]ersion)",
            "an ONNX model in text form. Load it with the onnx package and save it in binary form.",
        ),
        (rb"\x00{64}", "full of zeros: its download or copy never finished. Fetch it again."),
    )
)
_TEXT_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")


def lfs_pointer(head: bytes) -> str | None:
    """What to say of a file that is a Git LFS pointer, else None."""
    if not head.startswith(b"version https://git-lfs"):
        return None
    size = re.search(rb"^size (\d{1,20})\s*$", head, re.MULTILINE)
    target = f" to {int(size[1]):,} bytes" if size else ""
    return f"a Git LFS pointer{target}, not the file itself. Run `git lfs pull` in its repository."


def other_kind(head: bytes) -> str | None:
    """What a file that starts with `head` is, to follow "the file is", or None if it may be ONNX."""
    if not head:
        return "empty (0 bytes). Download or export it again."
    if pointer := lfs_pointer(head):
        return pointer
    for pattern, description in _KINDS:
        if pattern.match(head):
            return description
    if not _TEXT_CONTROL.search(head):
        start = " ".join(head.decode(errors="replace").split())[:60]
        return f"a text file, not an ONNX model. It starts with {start!r}."
    return None
