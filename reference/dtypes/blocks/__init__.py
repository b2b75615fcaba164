"""The 27 block formats of ggml, each as a layout and a formula."""
