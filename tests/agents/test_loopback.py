import socket

import pytest

from support.loopback import loopback_only


@loopback_only
def test_no_route_leads_out_and_loopback_works():
    with open("/proc/self/net/route") as routes:
        assert routes.readlines()[1:] == []
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname()).close()


def test_a_failure_inside_fails_the_test():
    with pytest.raises(pytest.fail.Exception, match="ZeroDivisionError"):
        loopback_only(lambda: 1 / 0)()
