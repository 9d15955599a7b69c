"""One run from input to result, shared by the commands and by `gpuclust.cluster`."""
