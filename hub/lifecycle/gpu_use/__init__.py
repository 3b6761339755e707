"""What jobs make of their GPUs, from the metrics of NVIDIA's dcgm-exporter."""
