"""Read a table with one convolution or one GEMM a row."""
