"""CLIPScore and CLIPScore-Sent, as the Ctrl-CIC tables compute them."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.text import Span, sentences_with
from ctrlcic_lib.data.features import embed_texts, load_open_clip
from ctrlcic_lib.data.images import load_image


class ClipScorer:
    def __init__(self, name: str, device: torch.device) -> None:
        self.name, self.device = name, device
        self.model, self.transform, self.tokenizer = load_open_clip(name, device)
        self._images: dict[str, Tensor] = {}
        self._texts: dict[str, Tensor] = {}
        self._cut = 0

    @property
    def variant(self) -> str:
        return (
            f"{self.name}; CLIPScore is 250 x cosine with no prefix or clipping, CLIPScore-Sent 100 x cosine; "
            f"{self._cut} of {len(self._texts)} texts filled CLIP's context and may be cut"
        )

    @torch.no_grad()
    def image_score(self, caption: str, example: Example) -> float | None:
        if example.image is None:
            return None
        if example.id not in self._images:
            pixels = self.transform(load_image(example.image))[None].to(self.device)
            self._images[example.id] = self.model.encode_image(pixels)[0].float()
        return 250 * torch.cosine_similarity(self._embed(caption), self._images[example.id], dim=0).item()

    def sentence_score(self, caption: str, example: Example, highlights: Sequence[Span]) -> float:
        """Against the mean, before normalising, of the sentences that hold a highlight."""
        text = example.section_text
        sentences = torch.stack([self._embed(span.of(text)) for span in sentences_with(text, highlights)])
        return 100 * torch.cosine_similarity(self._embed(caption), sentences.mean(dim=0), dim=0).item()

    def read(self, texts: Iterable[str]) -> None:
        """Embed those that are new, together, which is several times faster than one by one."""
        if new := [text for text in dict.fromkeys(texts) if text not in self._texts]:
            tokens = self.tokenizer(new).to(self.device)
            self._cut += int(tokens[:, -1].count_nonzero())
            self._texts |= zip(new, embed_texts(self.model, tokens), strict=True)

    def _embed(self, text: str) -> Tensor:
        self.read([text])
        return self._texts[text]
