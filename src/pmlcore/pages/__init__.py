"""What printouts, plots and reports say, from plain records. `report` renders it."""
