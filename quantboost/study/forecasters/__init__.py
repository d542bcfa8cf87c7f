"""What a study can forecast with, behind one protocol."""
