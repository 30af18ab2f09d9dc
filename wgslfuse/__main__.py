from wgslfuse.cli import main

main(prog_name="wgslfuse")
