from saxpy import saxpy

assert saxpy(2, [1, 2, 3], [10, 20, 30]) == [12, 24, 36]
