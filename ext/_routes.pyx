# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Routes and multicast trees over a graph of one-way links.

A route is the cheapest path. Among equal paths the last link of highest rank wins, which gives
X-then-Y order on a mesh whose vertical links rank higher. A multicast is the union of such paths,
branching at the source or, if that is cheaper, at one of the fabric's hubs.
"""
cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t

include "table.pxi"
include "records.pxi"

cdef int64_t CACHED_ENTRIES = 40_000_000  # enough for every tile of the largest chip


@cython.final
cdef class Router:
    cdef const int32_t[::1] source, target, resource, cost, rank, hubs, loop_link
    cdef const uint8_t[::1] forwards
    cdef int32_t[::1] first_out, out_links, distance, queue, hop_into, path
    cdef int64_t[::1] stamp
    cdef uint8_t[::1] queued
    cdef int64_t tree
    cdef int32_t[:, ::1] arrivals  # a row for each of the origins that have been searched from
    cdef int32_t[::1] row_of
    cdef int32_t rows_used
    cdef Table hops

    def __cinit__(self):
        table_open(&self.hops, sizeof(Hop))

    def __dealloc__(self):
        table_close(&self.hops)

    def __init__(self, source, target, resource, cost, rank, forwards, hubs):
        nodes = len(forwards)
        self.source, self.target, self.resource, self.cost, self.rank = source, target, resource, cost, rank
        self.forwards, self.hubs = forwards, hubs
        loops = np.flatnonzero(source == target)
        loop_link = np.full(nodes, -1, np.int32)
        loop_link[source[loops]] = loops
        self.loop_link = loop_link
        order = np.argsort(source, kind="stable").astype(np.int32)
        self.out_links = order
        self.first_out = np.searchsorted(source[order], np.arange(nodes + 1)).astype(np.int32)
        self.distance, self.queue, self.hop_into, self.path = np.empty((4, nodes + 1), np.int32)
        self.stamp = np.zeros(nodes, np.int64)
        self.queued = np.zeros(nodes, np.uint8)
        self.arrivals = np.empty((min(nodes, CACHED_ENTRIES // nodes), nodes), np.int32)
        self.row_of = np.full(nodes, -1, np.int32)

    cdef const int32_t* arrivals_from(self, int32_t origin) noexcept nogil:
        """For each node, the link by which the route from `origin` reaches it."""
        if self.row_of[origin] >= 0:
            return &self.arrivals[self.row_of[origin], 0]
        cdef int32_t nodes = self.forwards.shape[0], front = 0, back = 1, node, out, link, ahead, total
        if self.rows_used == self.arrivals.shape[0]:
            self.rows_used = 0
            self.row_of[:] = -1
        self.row_of[origin] = self.rows_used
        self.rows_used += 1
        cdef int32_t* arrival = &self.arrivals[self.row_of[origin], 0]
        for node in range(nodes):
            arrival[node], self.distance[node] = -1, INT32_MAX
        self.distance[origin] = 0
        self.queue[0] = origin
        while front != back:
            node = self.queue[front]
            front = front + 1 if front < nodes else 0
            self.queued[node] = False
            for out in range(self.first_out[node], self.first_out[node + 1]):
                link = self.out_links[out]
                ahead = self.target[link]
                total = self.distance[node] + self.cost[link]
                if total < self.distance[ahead]:
                    self.distance[ahead] = total
                    arrival[ahead] = link
                    if self.forwards[ahead] and not self.queued[ahead]:
                        self.queued[ahead] = True
                        self.queue[back] = ahead
                        back = back + 1 if back < nodes else 0
                elif total == self.distance[ahead] and self.rank[link] > self.rank[arrival[ahead]]:
                    arrival[ahead] = link
        return arrival

    cdef int32_t add_hop(self, int32_t link, int32_t parent, int32_t* root) except -1 nogil:
        cdef int32_t index = <int32_t>self.hops.count
        cdef Hop* hop = <Hop*>table_append(&self.hops)
        cdef int32_t* eldest = root if parent < 0 else &(<Hop*>self.hops.rows)[parent].child
        hop[0] = Hop(link, self.resource[link], parent, -1, eldest[0], 0, 0)
        eldest[0] = index
        return index

    cdef int64_t grow(self, int32_t origin, const int32_t* ends, Py_ssize_t count, int32_t* root,
                      int32_t* last_hop) except -1 nogil:
        """Return the cost of the tree from `origin` to `ends`; with a `root`, also add it after `last_hop`."""
        if count == 1 and ends[0] == origin:
            return 0
        cdef const int32_t* arrival = self.arrivals_from(origin)
        cdef int64_t total = 0
        cdef int32_t node, length, link
        cdef Py_ssize_t end
        self.tree += 1
        self.stamp[origin] = self.tree
        self.hop_into[origin] = last_hop[0] if root else -1
        for end in range(count):
            node, length = ends[end], 0
            while self.stamp[node] != self.tree:
                link = arrival[node]
                if link < 0:
                    with gil:
                        raise ValueError(f"no route from node {origin} to node {ends[end]}")
                self.stamp[node] = self.tree
                self.path[length] = link
                length += 1
                total += self.cost[link]
                node = self.source[link]
            while root and length:
                length -= 1
                link = self.path[length]
                last_hop[0] = self.add_hop(link, self.hop_into[self.source[link]], root)
                self.hop_into[self.target[link]] = last_hop[0]
        return total

    cdef int32_t branch_point(self, int32_t origin, const int32_t* ends, Py_ssize_t count) except -1 nogil:
        cdef int32_t best = origin, hub, nearest = 0, number, hubs = self.hubs.shape[0]
        cdef int64_t best_cost, total, nearest_cost = INT32_MAX
        if count == 1 or hubs == 0:
            return origin
        best_cost = self.grow(origin, ends, count, NULL, NULL)
        for number in range(hubs):
            total = self.grow(origin, &self.hubs[number], 1, NULL, NULL)
            if total < nearest_cost:
                nearest, nearest_cost = number, total
        # Going round from the nearest hub spreads ties evenly over the hubs.
        for number in range(hubs):
            hub = self.hubs[(nearest + number) % hubs]
            total = self.grow(origin, &hub, 1, NULL, NULL) + self.grow(hub, ends, count, NULL, NULL)
            if total < best_cost:
                best, best_cost = hub, total
        return best

    cdef int add_route(
        self, int32_t origin, int32_t via, const int32_t* ends, Py_ssize_t count, int32_t* root
    ) except -1 nogil:
        cdef int32_t branch, last_hop = -1
        if via >= 0:
            self.grow(origin, &via, 1, root, &last_hop)
            origin = via
        branch = self.branch_point(origin, ends, count)
        if branch != origin:
            self.grow(origin, &branch, 1, root, &last_hop)
        self.grow(branch, ends, count, root, &last_hop)
        if root[0] < 0 and self.loop_link[origin] >= 0:
            self.add_hop(self.loop_link[origin], -1, root)
        return 0

    def routes(self, const int32_t[::1] origins, const int32_t[::1] vias, const int32_t[:, ::1] ends, dtype):
        """Return the hops of each route origin → via (-1: none) → all its ends, and each one's first hop."""
        cdef Py_ssize_t route, count = ends.shape[1]
        if not origins.shape[0] == vias.shape[0] == ends.shape[0] or count == 0:
            raise ValueError("each route needs an origin, a via and at least one end")
        for nodes, lowest in zip([np.asarray(origins), np.asarray(vias), np.asarray(ends)], [0, -1, 0]):
            if nodes.size and not lowest <= nodes.min() <= nodes.max() < self.forwards.shape[0]:
                raise ValueError("a route names a node that does not exist")
        first_hops = np.full(origins.shape[0], -1, np.int32)
        cdef int32_t[::1] roots = first_hops
        self.hops.count = 0
        with nogil:
            for route in range(origins.shape[0]):
                self.add_route(origins[route], vias[route], &ends[route, 0], count, &roots[route])
        return table_to_array(&self.hops, dtype), first_hops
