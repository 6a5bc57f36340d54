"""Decoder-only vision-language models, as published and with an adapter."""
