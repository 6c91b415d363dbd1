"""The GPU back ends. These modules import `cuda-bindings`, so they are imported on demand."""
