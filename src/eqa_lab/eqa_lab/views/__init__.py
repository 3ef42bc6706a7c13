"""The views that the HTML report and the live page share: the answer, its evidence and the map."""
