"""iCap's LSTM completers."""
