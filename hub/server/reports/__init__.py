"""The aggregated API behind the commands and the web page. Any replica serves it."""
