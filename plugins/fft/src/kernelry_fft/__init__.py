"""Convolution by the fast Fourier transform."""
