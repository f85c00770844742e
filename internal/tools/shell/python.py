def serve():
    import ast, json, linecache, os, signal, sys, traceback, types

    orders, replies, pid = os.fdopen(os.dup(0), "rb"), os.dup(1), os.getpid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.environ.setdefault("MPLBACKEND", "Agg")
    main = types.ModuleType("__main__")
    original, sys.modules["__main__"] = sys.modules["__main__"], main

    def late(*_):
        raise KeyboardInterrupt("timed out; give a longer timeout")

    for n, line in enumerate(orders, 1):
        order, name, verdict = json.loads(line), "<call %d>" % n, "+"
        linecache.cache[name] = (0, None, order["code"].splitlines(True), name)
        try:
            try:
                signal.signal(signal.SIGALRM, late)
                signal.setitimer(signal.ITIMER_REAL, order["seconds"])
                tree = compile(order["code"], name, "exec", ast.PyCF_ONLY_AST)
                last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
                exec(compile(tree, name, "exec"), vars(main))
                if last:
                    sys.displayhook(eval(compile(ast.Expression(last.value), name, "eval"), vars(main)))
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
        except SystemExit:
            raise
        except BaseException as e:
            verdict = "-"
            traceback.print_exception(type(e), e, e.__traceback__.tb_next)
        if os.getpid() != pid:
            os._exit(0)
        os.write(replies, ("\n" + order["mark"] + verdict + "\n").encode())


serve()
