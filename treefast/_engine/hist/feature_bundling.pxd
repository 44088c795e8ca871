cdef enum:
    N_CODES = 256
