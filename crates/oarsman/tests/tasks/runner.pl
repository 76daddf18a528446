# A runner that follows docs/runner-protocol.md. A pack has an input on each line, and so have the values.
use strict;
use warnings;

open(my $socket, '+<&=', 3) or die "no socket: $!";
open(my $board, '+<&=', 4) or die "no board: $!";

sub take {
    my ($length, $bytes) = (shift, '');
    while (length $bytes < $length) {
        sysread($socket, $bytes, $length - length $bytes, length $bytes) or exit 0;
    }
    return $bytes;
}

sub receive {
    my ($kind, $first, $count, $extra, $length) = unpack('VVVVQ<', take(24));
    return ($kind, $first, $count, $extra, take($length));
}

sub reply {
    my ($kind, $count, $extra, $payload) = @_;
    my $bytes = pack('VVVVQ<', $kind, 0, $count, $extra, length $payload) . $payload;
    substr($bytes, 0, syswrite($socket, $bytes) // exit 1) = '' while length $bytes;
}

sub may_start {
    my $place = shift;
    sysseek($board, 0, 0);
    syswrite($board, pack('L', $place));
    sysread($board, my $stop, 4);
    return $place < unpack('L', $stop);
}

sub blob {
    reply(15, 0, 0, shift);
    open(my $file, '<', (receive())[4]) or die $!;
    return scalar <$file>;
}

my (undef, undef, undef, $version, $prefix) = receive();
die "version $version" if $version != 1;
reply(11, 0, 0, '');

my ($pack_start, @inputs);
while (1) {
    my ($kind, $first, $count, undef, $payload) = receive();
    if ($kind == 2) {
        ($pack_start, @inputs) = ($first, split /\n/, $payload);
        next;
    }
    for my $place (0 .. $count - 1) {
        if (!may_start($place)) {
            reply(14, 0, 0, '');
            last;
        }
        my $input = $inputs[$first - $pack_start + $place];
        exit 9 if $input eq 'exit';
        select(undef, undef, undef, 0.1) if $input eq 'slow';
        if    ($input eq 'fail')     { reply(13, 0, 6, 'a crab' . 'details') }
        elsif ($input eq 'nonsense') { reply(99, 0, 0, '') }
        elsif ($input eq 'too many') { reply(12, 1 << 30, 0, '') }
        elsif ($input eq 'blob')     { reply(12, 1, 0, blob('chart') . "\n") }
        else                         { reply(12, 1, 0, "$prefix$input\n") }
    }
}
