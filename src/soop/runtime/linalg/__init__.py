"""Dense linear algebra that several engines share."""
