"""What training draws from: files, their split by patient, and undersampled examples."""
