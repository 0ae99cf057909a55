"""Networks: tensors in, tensors out, with channels on axis 1."""
