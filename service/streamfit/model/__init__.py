"""The mathematics: arrays in, arrays out. docs/mathematics.md derives what is here."""
