"""Builds and trains the PyTorch equivalent of an INI model, sharing no code with the library.

It trusts the file: finding mistakes in one is the job of nntc.
"""
