"""Why a map may be believed: tissue, the fitted scales, and the check that a scan is one they hold for."""
