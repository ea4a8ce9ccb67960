"""Reading the specs from Git or a folder, and keeping what was compiled from them between passes."""
