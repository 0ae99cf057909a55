"""The papers' regression experiments, through the same losses and combining code as the MRI methods."""
