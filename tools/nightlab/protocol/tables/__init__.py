"""Reading a data file, column by column. Agents may see these messages, so none quotes a cell."""
