"""Sizes past which input is refused. docs/data.md lists them."""

from ctrlcic_lib.core import example

MAX_PIXELS = 150_000_000
MAX_IMAGE_BYTES = 256 * 2**20
MAX_CAPTION_CHARACTERS = example.MAX_CAPTION_CHARACTERS
MAX_TEXT_CHARACTERS = example.MAX_TEXT_CHARACTERS
MAX_RECORD_SIZE = 32 * 2**20  # Characters of a line, a row or a saved page; bytes of a TFRecord.
MAX_DOCUMENT_SIZE = 2**30  # A JSON file or an unzipped workbook, which is not streamed.
