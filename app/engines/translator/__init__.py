"""Encoder-decoder translators, with a network and a decode loop of their own."""
