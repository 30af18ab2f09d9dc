"""The `wgslfuse` command. It imports nothing until it is ready for a Ctrl-C."""


def main() -> None:
    try:
        import gc

        from wgslfuse.support.interrupts import ending_on_interrupt
        from wgslfuse.support.streams import guarding_streams

        # A model's graph is many small objects that all live to the end, so looking is wasted.
        gc.set_threshold(50_000)
        with guarding_streams(), ending_on_interrupt():
            from wgslfuse import cli

            cli.main(prog_name="wgslfuse")
    except KeyboardInterrupt:
        raise SystemExit("\nAborted!") from None


if __name__ == "__main__":
    main()
