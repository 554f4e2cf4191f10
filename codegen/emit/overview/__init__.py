"""Shows a configuration: `facts` gathers what JSON holds, and `text` and `picture` show that."""
