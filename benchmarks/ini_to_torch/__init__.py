"""Builds and trains the PyTorch twin of an INI model, sharing no code with the library.

It trusts the file: finding mistakes in one is the job of nntc.
"""
