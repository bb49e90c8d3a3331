"""Rules for arrays, tables, images and datasets, by value and with no sampling."""
